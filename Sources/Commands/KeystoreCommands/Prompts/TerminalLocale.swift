import Glibc
import KeystorePOSIX

/// The locale for a pinentry that draws on the terminal. pinentry-curses converts all text to and from its character
/// set, and gives up at the first character that this lacks.
struct TerminalLocale {
    let name: String
    private let isUTF8: Bool

    /// The C locale, and one that is not installed, know only ASCII. They count as UTF-8, as in all other output.
    init() {
        let chosen = ["LC_ALL", "LC_CTYPE", "LANG"].compactMap(Environment.value(of:)).first ?? "C"
        let characterSet = newlocale(1 << LC_CTYPE, chosen, nil).map { locale in
            defer { freelocale(locale) }
            return String(cString: nl_langinfo_l(nl_item(CODESET), locale))
        }
        let isASCII = characterSet == nil || characterSet == "ANSI_X3.4-1968"
        name = isASCII ? "C.UTF-8" : chosen
        isUTF8 = isASCII || characterSet == "UTF-8"
    }

    /// Under an older character set, what is not ASCII is escaped.
    func shown(_ text: String) -> String {
        text.printable.unicodeScalars.map { isUTF8 || $0.isASCII ? String($0) : "\\u{\(String($0.value, radix: 16))}" }
            .joined()
    }
}
