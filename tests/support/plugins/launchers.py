from dagster import DefaultRunLauncher


class DockerRunLauncher(DefaultRunLauncher):
    """Only its name matters."""
