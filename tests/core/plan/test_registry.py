def test_two_installed_plugins_with_one_name(project, monkeypatch):
    project.write("site/rival-1.dist-info/METADATA", "Name: rival\nVersion: 1")
    project.write("site/rival-1.dist-info/entry_points.txt", "[seatunnel.sinks]\nconsole = rival:Sink")
    monkeypatch.setenv("PYTHONPATH", str(project / "site"))
    job = project.job("FakeSource { schema { fields { n = int } } }", "Console {}")
    done = project.cli("check", "-c", str(job))
    assert done.returncode and "is installed twice, as rival:Sink and as seatunnel_connectors" in done.stderr
