"""One module for each kind of file, named as `kinds.Kind` has it, and what they share.

Each has `read(data) -> Iterator[Piece]`, which runs in the sandbox. It may raise, spin or crash:
the pieces that it gave before are kept, so it gives the cheap and telling ones first. It can open
no file, so everything that it needs must be imported with the module.
"""
