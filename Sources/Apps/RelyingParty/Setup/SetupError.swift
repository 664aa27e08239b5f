import CommandKit

/// A file that the administrator gave cannot be used.
package struct SetupError: Explained {
    package let cause: String
    package let nextStep: String

    package var failure: Failure { Failure("InvalidSetup", cause: cause, nextStep: nextStep) }

    init(_ cause: String, nextStep: String) {
        self.cause = cause
        self.nextStep = nextStep
    }
}
