# A short cut that fails twice in a row is tried less and less often, down to one turn in 32.

cdef struct Backoff:
    int rest, setbacks  # turns to go before another try; the failures in a row


cdef inline bint is_due(Backoff* backoff) noexcept nogil:
    """Counts a turn."""
    backoff.rest -= backoff.rest > 0
    return backoff.rest == 0


cdef inline void note_try(Backoff* backoff, bint failed) noexcept nogil:
    backoff.setbacks = min(backoff.setbacks + 1, 6) if failed else 0
    backoff.rest = 1 << backoff.setbacks >> 1
