def prepare_lookups(*a):
    pass


def lacks_indexes(*a):
    return False
