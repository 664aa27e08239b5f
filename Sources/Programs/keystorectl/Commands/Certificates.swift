import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreCryptography
import KeystoreJSON
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import KeystoreX509
import SSHAgent
import SSHWire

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
        summary: "The key's certificate and its issuers, as PEM, DER or PKCS#7, or an OpenSSH one; - is standard input")

    let declaration: Command = Command(
        "certificate", summary: "Set, show, export or remove a key's certificates", options: [.id, .owner],
        examples: [Example("Keep a chain with its key", "keystorectl certificate set tls chain.pem")],
        subcommands: [
            Command(
                "set", summary: "Replace a key's certificates",
                discussion: [
                    "They may come in any order. Whether their issuer can be trusted is not checked.",
                    "An OpenSSH certificate replaces only the key's OpenSSH certificate. The SSH agent offers it with the key.",
                ],
                arguments: [.alias, file],
                examples: [Example("Keep a chain with its key", "keystorectl certificate set tls chain.pem")]),
            Command(
                "show", summary: "Describe a key's certificates", arguments: [.alias],
                examples: [Example("See when they expire", "keystorectl certificate show tls")]),
            Command(
                "export", summary: "Write a key's chain as PEM, or else its OpenSSH certificate", arguments: [.alias],
                options: [.output],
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
            let key = try context.connect().key(context.alias)
            let hasChain = key.certificates?.isEmpty == false
            let hasSSH = key.attributes[KeyListing.certificateAttribute] != nil
            guard hasChain || hasSSH else {
                return try context.reportDone("Nothing was removed: the key '\(context.alias)' has no certificates.")
            }
            try context.invocation.confirmOnTerminal(
                "This removes the certificates of the key '\(context.alias)'.", byTyping: "remove")
            let keystore = try context.connect().expecting(id: key.id)
            if hasChain { try keystore.setCertificates([], for: key.alias) }
            if hasSSH { _ = try keystore.updateAttributes([KeyListing.certificateAttribute: nil], of: key.alias) }
            try context.reportDone("The key '\(context.alias)' has no certificates now.")
        case "show":
            let (chain, ssh) = try stored(context)
            let blocks = chain.map(rows) + [ssh?.rows].compactMap { $0 }
            try context.report(json(of: chain, ssh), rows: Array(blocks.joined(separator: [[""]])))
        default:
            let (chain, ssh) = try stored(context)
            let output = try context.openOutput(isBinary: false)
            var text = chain.map { PEM.text("CERTIFICATE", $0.der) }.joined()
            if chain.isEmpty, let ssh { text = ssh.line + "\n" }
            try output.descriptor.write(context.wantsJSON ? json(of: chain, ssh).line : text)
            try output.finish()
        }
    }

    private func set(_ context: Context) throws {
        let input = try Descriptor.input(path: context.invocation.required(Self.file))
        let file = try input.readKeyFile()
        let key = try context.connect().key(context.alias)
        let keystore = try context.connect().expecting(id: key.id)
        if let ssh = try SSHCertificate.read(file, named: input.name, for: key) {
            context.warnUnlessOffered(
                try keystore.updateAttributes([KeyListing.certificateAttribute: ssh.line], of: key.alias))
            if !key.alias.utf8.starts(with: KeyListing.prefix.utf8) {
                Keystorectl.program.tell("warning: the SSH agent offers only keys under \(KeyListing.prefix)")
            }
            return try context.reportDone("The key '\(key.alias)' has an OpenSSH certificate now, valid \(ssh.dates).")
        }
        let chain: [Certificate]
        do {
            chain = try CertificateFile(file).chain(for: PublicHalf(of: key), atMost: Limits.certificates)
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

    private func stored(_ context: Context) throws -> ([Certificate], SSHCertificate?) {
        let key = try context.connect().key(context.alias)
        let chain = key.certificates ?? []
        let ssh = try SSHCertificate.stored(with: key)
        guard !chain.isEmpty || ssh != nil else {
            throw Failure(
                "NoCertificate", cause: "the key '\(try context.alias)' has no certificate",
                nextStep: "Ask for one with 'keystorectl csr', and give it to 'keystorectl certificate set'.",
                status: .notFound)
        }
        return (try chain.map(Certificate.init), ssh)
    }

    private func json(of chain: [Certificate], _ ssh: SSHCertificate?) -> JSON {
        JSON(["certificates": chain.map { Bytes($0.der) }, "sshCertificate": ssh?.line])
    }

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
