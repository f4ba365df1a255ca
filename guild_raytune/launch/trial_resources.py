"""Settles what a trial holds, where the user has left that open."""

from guild_raytune.compat.guild.launch import Launch
from guild_raytune.plan.plan import Plan


def choose(plan: Plan, launch: Launch) -> Plan:
    return plan
