"""A2A on the wire, in every generation. Nothing here does I/O.

To serve, start at `serving`; to call, at `remote_cards`, `calling` and `replies`. Both speak in the structs of
`requests`. What differs between generations is in `v01`, `plain`, `v03`, `v10` and `merged`.
"""
