import Glibc

extension SystemError {
    /// An input is longer than its reader takes. The code is `EFBIG`.
    package init(reading name: String, pastLimit limit: Int) {
        let size =
            limit.isMultiple(of: 1 << 20)
            ? "\(limit >> 20) MiB" : limit.isMultiple(of: 1 << 10) ? "\(limit >> 10) KiB" : "\(limit) bytes"
        self.init("read \(name) past the limit of \(size)", code: EFBIG)
    }

    /// Tells that from the kernel's `EFBIG`, which is about writing and has another remedy.
    package var isInputTooLong: Bool { code == EFBIG && action.hasPrefix("read ") }
}
