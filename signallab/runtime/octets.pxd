from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from cpython.bytes cimport (
    PyBytes_AS_STRING, PyBytes_CheckExact, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
)
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.string cimport memchr, memcmp, memcpy


cdef inline Py_ssize_t find(bytes data, int byte, Py_ssize_t start, Py_ssize_t end) except -2:
    cdef const char *first = data
    cdef const char *found = NULL
    end = min(end, len(data))
    if 0 <= start < end:
        found = <const char *> memchr(first + start, byte, end - start)
    return -1 if found == NULL else found - first


cdef inline bytes joined(list pieces):
    cdef Py_ssize_t at, size = 0, count = len(pieces)
    cdef PyObject **each = PySequence_Fast_ITEMS(pieces)
    for at in range(count):
        if not PyBytes_CheckExact(<object> each[at]):
            raise TypeError("only bytes can be joined")
        size += PyBytes_GET_SIZE(<object> each[at])
    cdef bytes whole = PyBytes_FromStringAndSize(NULL, size)
    cdef char *end = PyBytes_AS_STRING(whole)
    for at in range(count):
        size = PyBytes_GET_SIZE(<object> each[at])
        memcpy(end, PyBytes_AS_STRING(<object> each[at]), size)
        end += size
    return whole


cdef inline bytes part(bytes data, Py_ssize_t start, Py_ssize_t end):
    end = min(end, len(data))
    if not 0 <= start < end:
        return b""
    if end - start == len(data):
        return data
    return PyBytes_FromStringAndSize(PyBytes_AS_STRING(data) + start, end - start)


cdef inline list lines(bytes data):
    cdef list found = []
    cdef Py_ssize_t start = 0, end
    while start < len(data):
        end = find(data, 10, start, len(data))
        end = len(data) if end < 0 else end
        found.append(part(data, start, end))
        start = end + 1
    return found


cdef inline bytes beginning(bytearray buffer, Py_ssize_t size):
    return PyBytes_FromStringAndSize(PyByteArray_AS_STRING(buffer), min(size, len(buffer)))


cdef inline bytes big_endian(unsigned long long number, Py_ssize_t size):
    cdef bytes data = PyBytes_FromStringAndSize(NULL, size)
    cdef Py_ssize_t at
    for at in reversed(range(size)):
        PyBytes_AS_STRING(data)[at] = <char> (number & 255)
        number >>= 8
    return data


cdef inline bytes decimal(unsigned long long number):
    cdef char[20] digits
    cdef Py_ssize_t at = 20
    while number or at == 20:
        at -= 1
        digits[at] = 48 + number % 10
        number //= 10
    return PyBytes_FromStringAndSize(&digits[at], 20 - at)


cdef inline Py_ssize_t count_marked(bytes data, bytes marks) except -1:
    cdef const unsigned char *first = data
    cdef const unsigned char *table = marks
    cdef Py_ssize_t at, count = 0
    if len(marks) != 256:
        raise ValueError("a table needs 256 marks")
    for at in range(len(data)):
        count += table[first[at]]
    return count


cdef inline Py_ssize_t skip(bytes data, Py_ssize_t start, bytes marks) except -1:
    cdef const unsigned char *first = data
    cdef const unsigned char *table = marks
    cdef Py_ssize_t end = len(data), at = min(max(start, 0), end)
    if len(marks) != 256:
        raise ValueError("a table needs 256 marks")
    while at < end and table[first[at]]:
        at += 1
    return at


cdef inline bint has_word(bytes data, Py_ssize_t at, bytes word) except -1:
    cdef const unsigned char *found = data
    cdef const unsigned char *wanted = word
    cdef Py_ssize_t position, size = len(word)
    cdef unsigned char byte
    if not 0 <= at <= len(data) - size:
        return False
    for position in range(size):
        byte = found[at + position]
        if byte != wanted[position] and not (65 <= byte <= 90 and byte | 32 == wanted[position]):
            return False
    return True


cdef inline bint stands_at(bytes data, Py_ssize_t at, bytes piece) except -1:
    if not 0 <= at <= len(data) - len(piece):
        return False
    return memcmp(PyBytes_AS_STRING(data) + at, PyBytes_AS_STRING(piece), len(piece)) == 0


cdef inline Py_ssize_t find_line(bytes data, Py_ssize_t start, bytes word) except -1:
    cdef Py_ssize_t at = find(data, 10, start, len(data)) + 1
    while at and not has_word(data, at, word):
        at = find(data, 10, at, len(data)) + 1
    return at


cdef inline int append_doubles(
    bytearray buffer, double a, double b, double c, double d, double e, double f
) except -1:
    cdef double[6] values = [a, b, c, d, e, f]
    cdef Py_ssize_t used = len(buffer)
    PyByteArray_Resize(buffer, used + sizeof(values))
    memcpy(PyByteArray_AS_STRING(buffer) + used, &values[0], sizeof(values))
    return 0
