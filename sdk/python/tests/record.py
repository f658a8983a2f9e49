"""What the server has recorded."""

import os
from pathlib import Path

import httpx

API = "https://api.test"
PLAIN = "http://plain.test"
CREDENTIAL = Path("record.key").read_text()
owner = httpx.Client(base_url=os.environ["ZANJIR_URL"], headers={"Authorization": "Bearer " + CREDENTIAL}, timeout=60)


def ask(path, **query):
    return owner.get(path, params=query).raise_for_status().json()


def states(root):
    return {g["actor"]: g["state"] for g in ask(f"/v1/trace/{root.task_id}")["grants"]}


def chains(root):
    """Each action of a task, as its item, decision, actor and the names of its steps."""
    steps = {s["id"]: s for s in ask(f"/v1/trace/{root.task_id}", limit=1000)["steps"]}

    def names(step):
        return [*names(steps[step].get("parent")), steps[step]["name"]] if step else []

    actions = ask("/v1/actions", task=root.task_id, limit=1000)["actions"]
    return sorted((a["fields"]["item"][0], a["decision"], a["actor"], names(a["parent_step"])) for a in actions)
