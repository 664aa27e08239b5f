/// Why a document is not JSON, or not the JSON that was expected. It never quotes a value, which may be secret.
package enum JSONError: Error, Equatable, CustomStringConvertible {
    case syntax(String, offset: Int)
    case tooDeep(limit: Int)
    case tooManyValues(limit: Int)
    /// `path` is dotted, and empty for the value itself. `problem` is worded to follow it, such as "is missing".
    case field(path: String, problem: String)

    package static func expected(_ what: String) -> JSONError { .field(path: "", problem: "must be \(what)") }

    func inside(_ name: String) -> JSONError {
        guard case .field(let path, let problem) = self else { return self }
        return .field(path: path.isEmpty ? name : "\(name).\(path)", problem: problem)
    }

    package var description: String {
        switch self {
        case .syntax(let problem, let offset): "\(problem) at byte \(offset)"
        case .tooDeep(let limit): "nested more than \(limit) deep"
        case .tooManyValues(let limit): "more than \(limit) values"
        case .field(let path, let problem): "\(path.isEmpty ? "the value" : path) \(problem)"
        }
    }
}
