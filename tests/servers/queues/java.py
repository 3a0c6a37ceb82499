"""How the brokers that are written in Java are started."""

from tests.servers.lakes.java import java_command

_OPENED = (
    "java.lang",
    "java.io",
    "java.nio",
    "java.util.zip",
    "sun.net",
    "sun.nio.ch",
    "jdk.internal.misc",
    "jdk.internal.ref",
)


def broker_command(folder, jars, *flags):
    """The words that go before a main class or a source file."""
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
    return java_command(folder, jars, "unused", "-Xmx768m", f"-Duser.home={folder}", *opens, *flags)[:-1]
