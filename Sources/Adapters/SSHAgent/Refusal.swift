/// Why a request failed. The protocol has no room for a cause, so it goes to the log.
struct Refusal: Error, Equatable, CustomStringConvertible {
    let description: String

    init(_ description: String) { self.description = description }
}
