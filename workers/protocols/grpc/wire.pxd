from signallab.runtime cimport octets

cpdef bytes framed(bytes message)
cpdef bint is_grpc(int http_status, bytes content_type) except -1
