// Stands in for an app's own user interface.

import DeviceBinding
import Glibc

/// Reads a line without echo, and wipes the C library's copy. A `String` could not be wiped.
func ask(_ question: String) -> SecretBytes {
    guard let line = getpass(question) else { fail("the terminal cannot be read") }
    defer { explicit_bzero(line, strlen(line)) }
    return SecretBytes(copying: UnsafeRawBufferPointer(start: line, count: strlen(line)))
}

func fail(_ message: String) -> Never {
    let line = message + "\n"
    write(STDERR_FILENO, line, line.utf8.count)
    exit(1)
}
