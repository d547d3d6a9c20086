# Borrowed views of NumPy arrays, checked before C code sees them. The caller's reference
# keeps the memory alive. One view serves float and double, with no dispatch on type.
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_RECORDS, PyBUF_RECORDS_RO, PyBuffer_Release,
    PyObject_GetBuffer,
)


cdef struct Matrix:
    char *data
    Py_ssize_t rows, cols, row_step, col_step, itemsize  # steps count items


cdef inline int require(bint condition, str message) except -1:
    if not condition:
        raise ValueError(message)
    return 0


cdef inline Matrix view(object array, bint writable=False) except *:
    """View a float matrix; a vector is one column."""
    cdef Py_buffer buffer
    cdef Matrix m
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS if writable else PyBUF_RECORDS_RO)
    try:
        # An unaligned or byte-swapped array has a prefix before its type code.
        require(buffer.format[0] in b"fd" and 1 <= buffer.ndim <= 2,
                "expected an aligned float32 or float64 array of one or two dimensions")
        m.data, m.itemsize = <char *>buffer.buf, buffer.itemsize
        m.rows = buffer.shape[0]
        m.cols = buffer.shape[1] if buffer.ndim == 2 else 1
        m.col_step = buffer.strides[1] // m.itemsize if m.cols > 1 else 1
        m.row_step = buffer.strides[0] // m.itemsize if m.rows > 1 else max(1, m.cols * m.col_step)
    finally:
        PyBuffer_Release(&buffer)
    return m


cdef inline Matrix view_rows(object array, Py_ssize_t itemsize, Py_ssize_t rows,
                             Py_ssize_t cols, bint writable=False) except *:
    """View a matrix of a known shape whose rows are each contiguous."""
    cdef Matrix m = view(array, writable)
    require(m.itemsize == itemsize and m.rows == rows and m.cols == cols and m.col_step == 1,
            "array has the wrong type, shape or layout")
    return m


cdef inline void *dense(object array, Py_ssize_t itemsize, Py_ssize_t rows, Py_ssize_t cols,
                        bint writable=False) except? NULL:
    """Point at a C-contiguous matrix of a known shape."""
    cdef Matrix m = view_rows(array, itemsize, rows, cols, writable)
    require(m.row_step == cols or rows <= 1 or cols == 0, "array is not contiguous")
    return m.data


cdef inline double *get_doubles(object array, Py_ssize_t count) except? NULL:
    """Point at the elements of a C-contiguous float64 array of any shape."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    cdef bint fits = buffer.format[0] == b"d" and buffer.len == 8 * count
    cdef double *first = <double *>buffer.buf
    PyBuffer_Release(&buffer)
    require(fits, "array has the wrong type or size")
    return first
