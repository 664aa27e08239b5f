extension StringProtocol {
    /// The rest of a text that starts with `prefix`.
    package func after(_ prefix: String) -> Substring? {
        utf8.starts(with: prefix.utf8) ? Substring(decoding: utf8.dropFirst(prefix.utf8.count), as: UTF8.self) : nil
    }
}
