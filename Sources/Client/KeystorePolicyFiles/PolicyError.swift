import KeystorePOSIX

/// Everything that is wrong with a set of policy files.
package struct PolicyError: Error, CustomStringConvertible {
    /// Never empty.
    package let faults: [PolicyFault]

    /// One line, as a log takes it.
    package var description: String {
        let shown = faults.prefix(20)
        let rest = shown.count < faults.count ? ["'keystorectl policy check' lists the other faults."] : []
        return (shown.map(\.description) + rest).joined(separator: " ")
    }
}

package struct PolicyFault: Error, Equatable, CustomStringConvertible {
    package let file: String
    /// Nil if the fault is the whole file's or folder's.
    package let line: Int?
    package let cause: String
    package let suggestion: String

    /// Safe to show on a terminal.
    package var description: String { "\(file)\(line.map { ":\($0)" } ?? ""): \(cause). \(suggestion)".printable }
}

/// A fault, before it is known where it lies.
struct UnplacedFault: Error {
    let cause: String
    let suggestion: String

    init(_ cause: String, _ suggestion: String) {
        self.cause = cause
        self.suggestion = suggestion
    }

    func at(_ place: Place) -> PolicyFault {
        PolicyFault(file: place.file, line: place.line, cause: cause, suggestion: suggestion)
    }
}

struct Place {
    let file: String
    var line: Int?
}
