/// A command line that cannot be followed. It may quote the user's words, so it is escaped when it is printed.
package struct UsageError: Error, Equatable {
    package let cause: String
    package let nextStep: String

    package init(_ cause: String, nextStep: String) {
        self.cause = cause
        self.nextStep = nextStep
    }
}
