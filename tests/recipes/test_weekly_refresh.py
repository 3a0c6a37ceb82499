import dagster as dg

from tests.recipes.following import (
    SHOP,
    copied_amounts,
    correct_behind_the_cursor,
    definitions_of,
    save_files,
)


def test_the_recipe(project):
    save_files(project, "recipes/weekly-refresh.md")
    project.sql(SHOP)
    definitions = definitions_of(project)

    def run(name):
        context = dg.build_schedule_context(repository_def=definitions.get_repository_def())
        [request] = definitions.resolve_schedule_def(name).evaluate_tick(context).run_requests
        definitions.resolve_job_def("shop").execute_in_process(request.run_config)
        return copied_amounts(project, "payment")

    run("shop_schedule")
    correct_behind_the_cursor(project, 2)
    assert (run("shop_schedule"), run("shop_weekly_refresh")) == ([1, 1, 1], [2, 2, 1])
