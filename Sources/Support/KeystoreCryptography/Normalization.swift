internal import CKeystoreUTF8Proc
import KeystorePOSIX
import SecretMemory

extension SecretBytes {
    /// Far above every limit on what is typed. utf8proc takes quadratic time over a run of combining marks.
    private static let longestText: Int = 8192

    /// The text in Unicode's form NFKC, so that it is the same from any keyboard. Nil unless it is UTF-8 of at most 8 KiB.
    package var normalized: SecretBytes? { form(UTF8PROC_COMPOSE, UTF8PROC_COMPAT) }

    /// The same in form NFKD, which other programs' formats use.
    package var decomposed: SecretBytes? { form(UTF8PROC_DECOMPOSE, UTF8PROC_COMPAT) }

    /// The same in form NFC, which joins only the spellings of one text.
    package var composed: SecretBytes? { form(UTF8PROC_COMPOSE) }

    private func form(_ flags: utf8proc_option_t...) -> SecretBytes? {
        guard count <= Self.longestText else { return nil }
        let options = utf8proc_option_t(flags.reduce(UTF8PROC_STABLE.rawValue) { $0 | $1.rawValue })
        // These two steps work in our buffer, where utf8proc_NFKC would allocate its own.
        let scalars = withBytes { utf8proc_decompose($0.start, $0.count, nil, 0, options) }
        guard scalars >= 0 else { return nil }
        var length = -1
        let text = SecretBytes(count: 4 * (scalars + 1)) { memory in
            let buffer = memory.bindMemory(to: Int32.self).baseAddress
            guard withBytes({ utf8proc_decompose($0.start, $0.count, buffer, scalars, options) }) == scalars else {
                return
            }
            length = utf8proc_reencode(buffer, scalars, options)
        }
        return length < 0 ? nil : text.slice(0..<length)
    }
}
