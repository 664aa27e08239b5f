import KeystoreText

/// A file or an option that the administrator gave cannot be used.
struct SetupError: DiagnosticError {
    let diagnostic: Diagnostic

    init(_ cause: String, nextStep: String) { diagnostic = ("InvalidSetup", .failed, cause, nextStep) }

    init(usage cause: String, nextStep: String) { diagnostic = ("Usage", .usage, cause, nextStep) }
}
