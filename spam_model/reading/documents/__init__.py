"""What attached files show: documents, archives, QR codes, and messages in a wrapper.

`opening` decides what is opened, `process` hands each file to another process, and `sandbox` runs
one module of `formats` on it there. No other process imports those modules or their libraries.
"""
