/// Why a name, or a file of certificates or revocation lists, cannot be used.
package struct X509Error: Error, Equatable, CustomStringConvertible {
    package let description: String
    /// Nil where that depends on where the input came from.
    package let nextStep: String?

    package init(_ description: String, nextStep: String? = nil) {
        self.description = description
        self.nextStep = nextStep
    }
}
