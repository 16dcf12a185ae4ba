"""What a person is shown about an operation, in the inbox, the terminal and notifications alike.

`sheet.Sheet` is the model of a review, and each surface only lays it out. It is made from the API's
replies alone, so the command line can make it too. Nothing here does I/O.
"""
