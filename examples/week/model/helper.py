def rounded(amounts):
    return amounts.round().astype(int)
