"""Journals as OCSF events, for the log shipper that a company already runs.

`classes` says which class each kind of record becomes, and `events` makes the lines. `following`
reads what is new in the journals and hands it to one of the `outputs`, which remembers how far
each journal has been read. `copies` compares journals with the events that arrived elsewhere.
"""
