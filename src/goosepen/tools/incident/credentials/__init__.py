"""The rotation list. Values stay in the ledger, and nothing that leaves it holds one."""
