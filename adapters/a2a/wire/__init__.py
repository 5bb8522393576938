"""A2A on the wire, in every version. Nothing here does I/O.

To serve, start at `serving`; to call, at `remote_cards`, `calling` and `replies`. Both speak in the structs of
`requests`. What differs between versions is in `v01`, `plain`, `v03`, `v10` and `merged`.
"""
