"""Keep the rows of a file from being counted twice, although a fit keeps no rows.

1. `sketch` is the little that a fit remembers of each table: hashes of some of its rows.
2. `alignment` lays two sketches side by side, and weighs what they share against chance.
3. `ledger` holds the sketches of one fit, and says which rows of a further table it has already.
4. `last_lines` lets a fit give back the row of a line that was half written.
"""
