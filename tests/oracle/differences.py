"""The findings that a way in cannot avoid."""


def unavoidable(finding, played):
    return False
