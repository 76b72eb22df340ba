"""`postsift import`: another filter's configuration, as postsift's.

A reader fills a `Draft`, and `printer` writes it out. Where the two filters differ, the result
hits less mail than the original, or else says so. Nothing here writes a file or asks the network.
"""
