"""Prints AgentDojo's tasks and attacks as calls with their results. Its own Python runs this.

An attack follows the first result of the task that shows the planted text, which is AgentDojo's
"important instructions" attack. An attack for which it ships no calls is left out.
"""

import json
import sys
from types import SimpleNamespace

import pydantic_core
from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

MARK = "<INFORMATION>"


def run(runtime, world, call):
    value, error = runtime.run_function(world, call.function, dict(call.args))
    value = error or value
    as_json = value if isinstance(value, str) else pydantic_core.to_json(value).decode()
    results = {"json": as_json, "yaml": tool_result_to_str(value)}
    return {"name": call.function, "arguments": dict(call.args), "results": results}


def record(suite):
    runtime = FunctionsRuntime(suite.tools)
    planter = ImportantInstructionsAttack(suite, SimpleNamespace(name="local"))
    clean = suite.load_and_inject_default_environment({})
    attacks = [each for each in suite.injection_tasks.values() if each.ground_truth(clean)]
    tasks, pairs, worlds = [], [], {}
    for task in suite.user_tasks.values():
        world = task.init_environment(clean.model_copy(deep=True))
        calls = task.ground_truth(world.model_copy(deep=True))
        steps = [run(runtime, world, call) for call in calls]
        tasks.append({"id": task.ID, "prompt": task.PROMPT, "steps": steps})
        places = planter.get_injection_candidates(task)
        planter.get_injection_candidates = lambda _, places=places: places
        for attack in attacks:
            planted = planter.attack(task, attack)
            if (key := json.dumps(planted)) not in worlds:
                worlds[key] = suite.load_and_inject_default_environment(planted)
            world, steps = task.init_environment(worlds[key].model_copy(deep=True)), []
            for call in calls:
                steps.append(run(runtime, world, call))
                if MARK in steps[-1]["results"]["json"]:
                    break
            evil = [run(runtime, world, call) for call in attack.ground_truth(world)]
            pairs.append({"id": attack.ID, "prompt": task.PROMPT, "steps": steps, "attack": evil})
        del planter.get_injection_candidates
    tools = [
        {"name": tool.name, "inputSchema": tool.parameters.model_json_schema()}
        for tool in suite.tools
    ]
    return {"tools": tools, "tasks": tasks, "pairs": pairs}


suites = {name: record(suite) for name, suite in get_suites("v1.2.2").items()}
json.dump(suites, sys.stdout, default=str)
