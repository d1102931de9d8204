"""An operator whose first plan for a gang called `slow` takes longer than the Lease lasts."""

import logging
import time

from abreast.cli import main
from abreast.placement.planner import Planner

plan = Planner.plan


def plan_slowly(self, inputs):
    if any(gang.key.name == "slow" for gang in inputs.active):
        Planner.plan = plan
        logging.getLogger("abreast").warning("the slow plan begins")
        time.sleep(14)
    return plan(self, inputs)


if __name__ == "__main__":
    Planner.plan = plan_slowly
    main()
