from signallab.runtime cimport octets

cdef object _MOST_OF_18_DIGITS, _ABSENT

cpdef str as_str(object value)
cpdef bytes as_bytes(object value)
cpdef str bounded(str text)
cpdef follow(object value, tuple parts, str name)
cpdef part_of(object value, tuple parts, str name, bint may_lack=*)
cdef _member(object value, object part, str name, bint may_lack)
cpdef structured(object value)
