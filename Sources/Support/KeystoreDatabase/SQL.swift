/// A statement and its parameters. It can be made only from a literal, and whatever is interpolated becomes a bound
/// parameter, so no text from outside can turn into SQL.
package struct SQL: ExpressibleByStringInterpolation, Sendable {
    package enum Value: Sendable, Equatable {
        case null
        case integer(Int)
        case text(String)
        case blob([UInt8])
    }

    package struct StringInterpolation: StringInterpolationProtocol {
        fileprivate var text: String = ""
        fileprivate var parameters: [Value] = []

        package init(literalCapacity: Int, interpolationCount: Int) {}

        package mutating func appendLiteral(_ literal: StaticString) { text += literal.description }

        package mutating func appendInterpolation(_ value: Int?) { bind(value.map(Value.integer)) }

        package mutating func appendInterpolation(_ value: String?) { bind(value.map(Value.text)) }

        package mutating func appendInterpolation(_ value: [UInt8]?) { bind(value.map(Value.blob)) }

        /// Writes a number into the statement itself, for a `PRAGMA`, which takes no parameters.
        package mutating func appendInterpolation(constant: Int) { text += String(constant) }

        package mutating func appendInterpolation(_ part: SQL) {
            text += part.text
            parameters += part.parameters
        }

        private mutating func bind(_ value: Value?) {
            text += "?"
            parameters.append(value ?? .null)
        }
    }

    /// With a question mark for each parameter, and none elsewhere.
    package let text: String
    package let parameters: [Value]

    package init(stringLiteral: StaticString) {
        text = stringLiteral.description
        parameters = []
    }

    package init(stringInterpolation: StringInterpolation) {
        text = stringInterpolation.text
        parameters = stringInterpolation.parameters
    }
}

/// One row of a result. A column that is missing or has another type reads as nil.
package struct Row: Sendable, Equatable {
    let values: [SQL.Value]

    package init(values: [SQL.Value]) { self.values = values }

    package func integer(_ column: Int) -> Int? {
        if case .integer(let value) = value(column) { value } else { nil }
    }

    package func text(_ column: Int) -> String? {
        if case .text(let value) = value(column) { value } else { nil }
    }

    package func blob(_ column: Int) -> [UInt8]? {
        if case .blob(let value) = value(column) { value } else { nil }
    }

    private func value(_ column: Int) -> SQL.Value { values.indices.contains(column) ? values[column] : .null }
}
