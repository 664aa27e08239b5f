/// A file that the administrator gave cannot be used.
package struct SetupError: Error {
    package let cause: String
    package let nextStep: String

    init(_ cause: String, nextStep: String) {
        self.cause = cause
        self.nextStep = nextStep
    }
}
