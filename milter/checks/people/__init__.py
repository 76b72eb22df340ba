"""What outgoing mail tells of the site's own people.

`sent_mail` says what kind of message one is, and whose. `correspondents` turns it into keyed hashes
(`hashes`), and finds replies and known senders among them (`mark_table`), less what
`mailing_lists` have made public. `logins` applies the limits (`hourly_counts`) and notices spam.
`site_people` joins these for the pipeline.

All of it works in memory. Only the methods that are given the store wait for it.
"""
