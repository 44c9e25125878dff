cpdef list within_limit(list matches)
cpdef bint compare(object value, object op, object expected) except -1
cdef bint _are_same_number(object text, object other) except -1
cpdef bint compare_at(object field, object value, object op, object expected) except -1
cpdef exact_number(object text)
