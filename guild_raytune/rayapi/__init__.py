"""Every use of Ray's private API. `tests/test_rayapi.py` fails clearly when Ray changes one."""
