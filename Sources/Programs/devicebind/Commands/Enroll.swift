import CommandKit
import DeviceBinding
import KeystoreAttestation
import KeystoreCommands
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import KeystoreX509

struct EnrollCommand: Subcommand {
    let declaration: Command = Command(
        "enroll", summary: "Make a key on this device, and enrol it",
        discussion: [
            "Run 'signin' first. A PIN has at least 6 digits, and is no repeat, run, well-known value or date.",
            "TPM evidence shows the server this machine's endorsement key, which identifies it for good.",
            "If this is interrupted, run it again.",
        ],
        options: [
            .name, .verification, .attestation, .authenticate, .endorsementCertificate, .allowSoftware, .legacyFields,
            .pinFile, .newPINFile, .passcodeFile,
        ],
        examples: [
            Example("Enrol with a PIN", "devicebind enroll --name 'Work laptop'"),
            Example("Enrol with a fingerprint", "devicebind enroll --verification platform"),
        ])

    func run(_ context: Context) throws {
        let enrollment = try enrollment(from: context.invocation)
        let account = try context.account()
        let key = try context.approving(enrollment.verification) {
            try account.enroll(enrollment) { try context.onlyNewPIN(usually: .pinFile) }
        }
        context.warnIfInSoftware(key)
        try context.report(
            key, rows: [["Enrolled '\(key.name)' with verification \(key.verification.rawValue), as key \(key.id)."]])
    }

    private func enrollment(from invocation: Invocation) throws -> Enrollment {
        let level = invocation[.verification].flatMap(UserVerification.init(rawValue:)) ?? .pin
        let evidence = invocation[.attestation].flatMap(Enrollment.Evidence.init) ?? .tpm
        try invocation.refuse([.authenticate, .passcodeFile], unless: level == .platform, "--verification platform")
        try invocation.refuse([.pinFile, .newPINFile], unless: level == .pin, "--verification pin")
        try invocation.refuse([.endorsementCertificate], unless: evidence == .tpm, "--attestation tpm")
        var enrollment = Enrollment(verification: level, deviceName: invocation[.name])
        enrollment.evidence = evidence
        enrollment.methods = try invocation.required(.authenticate).commaSeparatedItems.map(AuthenticationMethod.init)
        enrollment.endorsementCertificates = try invocation[.endorsementCertificate].map(certificates)
        enrollment.insecureAllowSoftware = invocation.has(.allowSoftware)
        enrollment.usesLegacyFields = invocation.has(.legacyFields)
        return enrollment
    }

    private func certificates(at path: String) throws -> [[UInt8]] {
        do {
            return try Certificate.chain(PEM.blocks("CERTIFICATE", in: Files.read(path, limit: 1 << 20))).map(\.der)
        } catch let refusal as Refusal {
            throw Failure(
                "DamagedInput", cause: "\(path): \(refusal)",
                nextStep: "Give the certificates in PEM or DER, leaf first.")
        }
    }
}

extension Option {
    fileprivate static let name: Option = Option(
        "name", value: "TEXT", summary: "What lists call this device (default: the host's name)")
    fileprivate static let verification: Option = Option(
        "verification", value: "LEVEL", kind: .choice(UserVerification.allCases.map(\.rawValue)), default: "pin",
        summary: "What each use asks of you")
    fileprivate static let attestation: Option = Option(
        "attestation", value: "FORMAT", kind: .choice(Enrollment.Evidence.allCases.map(\.rawValue)), default: "tpm",
        summary: "The evidence; x509 is for development servers")
    fileprivate static let authenticate: Option = Option(
        "authenticate", value: "METHODS", kind: .choices(AuthenticationMethod.verifying.map(\.rawValue)),
        default: "fingerprint", summary: "What approves a platform key")
    fileprivate static let endorsementCertificate: Option = Option(
        "ek-certificate", value: "FILE", kind: .file,
        summary: "The endorsement key's certificate and its issuers (PEM or DER), for a TPM that holds none")
    fileprivate static let allowSoftware: Option = Option(
        "insecure-allow-software", summary: "Allow a PIN without a TPM, for development only")
}
