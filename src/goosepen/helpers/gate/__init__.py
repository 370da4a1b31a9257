"""The gate: the only way out of a pen that has a host list.

It checks four things, in this order. The name and port must match a rule, so a refused name is
never looked up. Each address that the name leads to must be public or granted, and the gate
connects to the address that it checked. The name in a TLS hello must be the host that was asked
for, and so must the Host header of each request that the gate can read. On ports other than 80 and
443, those last two checks apply only if the pen speaks first, and plainly in TLS or HTTP/1.

The modules here parse and decide, and do no I/O. Those in `shell` move the bytes.
"""
