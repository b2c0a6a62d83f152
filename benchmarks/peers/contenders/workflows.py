"""DBOS on SQLite, for the two libraries that integrate with it."""

from dbos import DBOS, SetWorkflowID


def as_step(tool):
    return DBOS.step()(tool)


def launch(ask):
    """Starts DBOS, and returns `ask` as a workflow."""
    workflow = DBOS.workflow(name="job")(ask)
    DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "log_level": "ERROR"})
    DBOS.launch()  # This also takes up the workflows that a kill left open.
    return workflow


async def as_workflow(ask, prompt, resuming):
    workflow = launch(ask)
    if resuming:
        return await (await DBOS.retrieve_workflow_async("job")).get_result()
    with SetWorkflowID("job"):
        return await workflow(prompt)
