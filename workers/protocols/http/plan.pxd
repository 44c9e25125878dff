cimport cython

from signallab.runtime cimport octets
from signallab.templating.scope cimport Scope
from workers.engine.header_values cimport has_control
from workers.protocols.http.pieces cimport Body, HeaderPlan, Piece
from workers.protocols.http.requests cimport Header, Prepared
from workers.protocols.http.urls cimport server_end, target_of

cdef class RequestPlan:
    cdef bytes _method, _server
    cdef Piece _url, _token, _username, _password
    cdef Body _text, _form
    cdef Header _accept, _host, _url_login, _form_type
    cdef list _own, _names, _sent, _omitted
    cdef object _method_field, _origin
    cdef Py_ssize_t _host_at, _type_at
    cdef bint _closes, _names_vary, _has_length, _is_digest, _is_login_steady
    cdef bint _has_accept, _has_agent, _has_login, _has_connection, _has_cookie

    @cython.locals(own=list, each=HeaderPlan, headers=list, body=bytes, position=Py_ssize_t, login=Header, request=Prepared)
    cpdef Prepared render(self, Scope scope)
    @cython.locals(end=Py_ssize_t)
    cdef bytes _target(self, bytes url)
    cdef _use_method(self, str method)
    cdef _add_type(self, Body form, list headers, list own)
    cdef Header _login(self, Scope scope)

cdef Header _basic(bytes login, bint is_steady)
