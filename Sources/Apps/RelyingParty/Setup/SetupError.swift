import CommandKit

/// A file that the administrator gave cannot be used.
struct SetupError: Explained {
    let cause: String
    let nextStep: String

    var failure: Failure { Failure("InvalidSetup", cause: cause, nextStep: nextStep) }

    init(_ cause: String, nextStep: String) {
        self.cause = cause
        self.nextStep = nextStep
    }
}
