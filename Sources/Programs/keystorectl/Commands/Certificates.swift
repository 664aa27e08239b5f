import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreCryptography
import KeystoreJSON
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import X509

struct CSRCommand: Subcommand {
    private static let subject: Option = Option(
        "subject", value: "NAME", isRequired: true, summary: "Whom it is for: /O=Example/CN=web or CN=web,O=Example")

    let declaration: Command = Command(
        "csr", summary: "Write a request for a certificate",
        discussion: [
            "The request is PKCS#10 in PEM. Signing it is a use of the key.",
            "In the subject, a backslash takes the next character as it is. TLS clients look at --dns and --ip alone.",
        ],
        arguments: [.alias],
        options: [subject] + AlternativeName.allCases.map(\.option) + [.output, .id, .owner] + SigningScheme.options
            + KeyUse.options,
        examples: [
            Example(
                "Ask for a server's certificate", "keystorectl csr tls --subject /CN=web --dns example.org -o tls.csr")
        ])

    func run(_ context: Context) throws {
        let invocation = context.invocation
        try invocation.checkStandardInput(secrets: [.pinFile, .passcodeFile])
        let request = try CertificateRequest(subject: invocation.required(Self.subject), namesIn: invocation)
        let output = try context.openOutput(isBinary: false)
        let keystore = try context.connect()
        let key = try keystore.key(context.alias)
        let half = try PublicHalf(of: key)
        guard key.purpose == .sign else { throw KeystoreError.wrongPurpose(alias: key.alias) }
        let scheme = try SigningScheme(for: key, invocation, defaultHash: key.algorithm.defaultHash)
        let use = try KeyUse(of: key, in: keystore, invocation)
        let der = try request.der(for: half, hash: scheme.hash, padding: scheme.padding) {
            try scheme.sign(scheme.signable($0), in: keystore, use)
        }
        let text = PEM.text("CERTIFICATE REQUEST", der)
        try output.descriptor.write(context.wantsJSON ? JSON(["request": text]).line : text)
        try output.finish()
    }
}

struct CertificateCommand: Subcommand {
    private static let file: Argument = Argument(
        "FILE", kind: .file,
        summary: "The key's certificate and its issuers, as PEM, DER or PKCS#7; - is standard input")

    let declaration: Command = Command(
        "certificate", summary: "Set, show, export or remove a key's certificates", options: [.id, .owner],
        examples: [Example("Keep a chain with its key", "keystorectl certificate set tls chain.pem")],
        subcommands: [
            Command(
                "set", summary: "Replace a key's certificates",
                discussion: ["They may come in any order. Whether their issuer can be trusted is not checked."],
                arguments: [.alias, file],
                examples: [Example("Keep a chain with its key", "keystorectl certificate set tls chain.pem")]),
            Command(
                "show", summary: "Describe a key's certificates", arguments: [.alias],
                examples: [Example("See when they expire", "keystorectl certificate show tls")]),
            Command(
                "export", summary: "Write a key's certificates as PEM", arguments: [.alias], options: [.output],
                examples: [Example("Write the chain", "keystorectl certificate export tls -o chain.pem")]),
            Command(
                "remove", summary: "Remove a key's certificates, and keep the key", arguments: [.alias],
                options: [.yes],
                examples: [Example("Remove the chain", "keystorectl certificate remove tls")]),
        ])

    func run(_ context: Context) throws {
        switch context.invocation.path.last {
        case "set": try set(context)
        case "remove":
            guard try context.connect().key(context.alias).certificates?.isEmpty == false else {
                return try context.reportDone("Nothing was removed: the key '\(context.alias)' has no certificates.")
            }
            try context.invocation.confirmOnTerminal(
                "This removes the certificates of the key '\(context.alias)'.", byTyping: "remove")
            try context.connect().setCertificates([], for: context.alias)
            try context.reportDone("The key '\(context.alias)' has no certificates now.")
        case "show":
            let chain = try stored(context)
            try context.report(json(of: chain), rows: Array(chain.map(rows).joined(separator: [[""]])))
        default:
            let chain = try stored(context)
            let output = try context.openOutput(isBinary: false)
            try output.descriptor.write(
                context.wantsJSON ? json(of: chain).line : chain.map { PEM.text("CERTIFICATE", $0.der) }.joined())
            try output.finish()
        }
    }

    private func set(_ context: Context) throws {
        let input = try Descriptor.input(path: context.invocation.required(Self.file))
        let chain: [Certificate]
        do {
            let given = try CertificateFile(input.readKeyFile())
            let keystore = try context.connect()
            chain = try given.chain(for: PublicHalf(of: keystore.key(context.alias)), atMost: Limits.certificates)
            try keystore.setCertificates(chain.map(\.der), for: context.alias)
        } catch let fault as CertificateFile.Fault {
            throw fault.failure(in: input.name, for: try context.alias)
        }
        for certificate in chain where certificate.validity?.contains(Clocks.wall) == false {
            Keystorectl.program.tell("warning: '\(certificate.title)' is valid only \(dates(of: certificate))")
        }
        let count = chain.count == 1 ? "1 certificate" : "\(chain.count) certificates"
        try context.reportDone("The key '\(context.alias)' has \(count) now.")
    }

    private func stored(_ context: Context) throws -> [Certificate] {
        guard let chain = try context.connect().key(context.alias).certificates, !chain.isEmpty else {
            throw Failure(
                "NoCertificate", cause: "the key '\(try context.alias)' has no certificate",
                nextStep: "Ask for one with 'keystorectl csr', and give it to 'keystorectl certificate set'.",
                status: .notFound)
        }
        return try chain.map(Certificate.init)
    }

    private func json(of chain: [Certificate]) -> JSON { JSON(["certificates": chain.map { Bytes($0.der) }]) }

    private func rows(of certificate: Certificate) -> [[String]] {
        [["Subject", DistinguishedName.text(of: certificate.subject)]]
            + labelled("Names", AlternativeName.texts(in: certificate)) + [
                ["Issuer", DistinguishedName.text(of: certificate.issuer)], ["Serial", certificate.serial.hex],
                ["Valid", dates(of: certificate)],
            ]
    }

    private func dates(of certificate: Certificate) -> String {
        certificate.validity.map { "from \(Timestamp.format($0.lowerBound)) to \(Timestamp.format($0.upperBound))" }
            ?? "the dates cannot be read"
    }
}
