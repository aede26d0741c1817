"""Programs that run inside a probe. They are sent there as text and never imported here.

They run on whichever Python a release needs, from 3.5 on, so they have neither annotations nor f-strings,
and use only the standard library.
"""
