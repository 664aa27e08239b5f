import CommandKit
import KeystoreAttestation
import KeystoreJSON
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import KeystoreX509
import KeystoreX509Revocation
import RelyingParty

/// Judges one piece of evidence as enrolment would.
struct Verify {
    private static let file: Argument = Argument("FILE", kind: .file, summary: "The evidence; - is standard input")
    private static let challenge: Option = Option(
        "challenge", value: "HEX", isRequired: true, summary: "The challenge that it must answer")
    private static let appID: Option = Option(
        "app-id", value: "ID", summary: "The app that it must be from, instead of those in the configuration")
    private static let identity: Option = Option(
        "identity", value: "ID", summary: "For whom the attestation key must have been certified")
    private static let assertion: Option = Option(
        "assertion", value: "FILE", kind: .file, summary: "Also check this assertion by the key")
    private static let assertionChallenge: Option = Option(
        "assertion-challenge", value: "HEX", summary: "The assertion's challenge (default: --challenge)")
    private static let counter: Option = Option(
        "counter", value: "N", default: "0", summary: "The counter of the key's last assertion")

    static let declaration: Command = Command(
        "verify", summary: "Show what a piece of evidence proves, or why it is refused", options: [challenge, .time],
        examples: [
            Example(
                "Check a phone's chain",
                "devicebind-server verify android chain.pem --challenge 6e6f6e6365 --config server.yml")
        ],
        subcommands: [
            Command(
                "android", summary: "An Android key attestation chain, in PEM, leaf first", arguments: [file],
                options: [appID],
                examples: [
                    Example(
                        "Check an old chain",
                        "devicebind-server verify android chain.pem --challenge 6e6f6e6365 --config server.yml "
                            + "--at 2025-09-26T16:00:00Z")
                ]),
            Command(
                "ios", summary: "An App Attest attestation, in CBOR", arguments: [file],
                options: [appID, assertion, assertionChallenge, counter],
                examples: [
                    Example(
                        "Check an iPhone's key",
                        "devicebind-server verify ios key.cbor --challenge 6e6f6e6365 "
                            + "--app-id ABCDE12345.org.example.App"
                    )
                ]),
            Command(
                "tpm", summary: "What 'keystorectl attest' wrote, in CBOR", arguments: [file],
                options: [.scope, identity],
                examples: [
                    Example(
                        "Check a Linux machine's key",
                        "devicebind-server verify tpm key.cbor --challenge 6e6f6e6365 --config server.yml "
                            + "--secrets-file secrets.json")
                ]),
        ])

    private let invocation: Invocation
    private let challenge: [UInt8]
    private let time: Int
    private var trust: Trust
    private var report: Report = Report()

    init(_ invocation: Invocation) throws {
        try invocation.refuse([.secretsFile], unless: invocation.path.last == "tpm", "'verify tpm'")
        try invocation.refuse(
            [Self.assertionChallenge, Self.counter], unless: invocation.has(Self.assertion), "--assertion")
        self.invocation = invocation
        challenge = try invocation.bytes(Self.challenge) ?? []
        time = try invocation.time()
        trust = try invocation.trust()
    }

    consuming func run() throws -> ExitStatus {
        report.warn(trust.tpm.isRelaxed, "attestation is relaxed, so this proves nothing about hardware")
        do {
            switch invocation.path.last {
            case "android": try android()
            case "ios": try ios()
            default: try tpm()
            }
        } catch let refusal as Refusal {
            try report.print(refusal, asJSON: invocation.has(.json))
            return .refused
        }
        try report.print(nil, asJSON: invocation.has(.json))
        return .done
    }

    private mutating func android() throws {
        if let app = try invocation.value(Self.appID, expected: AndroidApp.forms, AndroidApp.init) {
            trust.android.apps = [app]
        }
        trust.loadAndroidRevocations()
        report.warn(
            trust.android.apps.contains { $0.signer == nil },
            "an app is named by its package alone, a name that any app can take")
        // PEM takes a third more than the certificates in it.
        let text = try readEvidence(invocation[Self.file], limit: 2 * EvidenceLimits.size)
        let evidence = try AndroidEvidence(chain: PEM.blocks("CERTIFICATE", in: text))
        report.describe(evidence, under: trust.android)
        try evidence.verify(challenge: challenge, under: trust.android, at: time)
    }

    private mutating func ios() throws {
        if let app = invocation[Self.appID] { trust.apple.appIDs = [app.withoutSurroundingBlanks] }
        let last = try invocation.value(Self.counter, expected: "a whole number") { UInt32($0) } ?? 0
        let second = try invocation.bytes(Self.assertionChallenge) ?? challenge
        let evidence = try AppAttestEvidence(decoding: readEvidence(invocation[Self.file]))
        report.describe(evidence, under: trust.apple)
        try evidence.verify(challenge: challenge, under: trust.apple, at: time)
        guard let path = invocation[Self.assertion] else { return }
        let counter = try AppAttestAssertion(decoding: readEvidence(path))
            .verify(challenge: second, key: evidence.key, lastCounter: last, under: trust.apple)
        report.add(JSON(["counter": Int(counter)]))
    }

    private mutating func tpm() throws {
        let issuer = try invocation[Option.secretsFile].map {
            try ServerSecrets(file: $0).attestationIssuer.certificate
        }
        report.warn(issuer == nil, "without --secrets-file, no attestation key is known as this server's")
        report.warn(
            !invocation.has(Self.identity), "without --identity, an attestation key of any identity is accepted")
        report.warn(trust.tpm.revoked.nextUpdate.map { $0 < time } ?? false, "a list in tpm_crls is out of date")
        let evidence = try TPMEvidence(decoding: readEvidence(invocation[Self.file]))
        report.describe(evidence, challenge: challenge, under: trust.tpm)
        try evidence.verify(
            challenge: challenge, scope: trust.scope, issuer: issuer, identity: invocation[Self.identity],
            under: trust.tpm)
    }
}
