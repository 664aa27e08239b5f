import KeystoreAttestation
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import KeystoreWebClient
import KeystoreX509
import KeystoreX509Revocation
import SecretMemory

/// Which evidence this server accepts: the part of its configuration that concerns attestation.
package struct Trust: Sendable {
    /// Settings of the sign-in itself, which may stand in the same block.
    private static let otherKeys: [String] = [
        "first_factor", "pin_max_attempts", "ios_biometric_first_factor", "linux_platform_first_factor", "max_keys",
        "require_listed_machine", "offline", "hooks",
    ]

    private enum Key: String, CaseIterable {
        case androidApps = "android_app_ids"
        case expiredFactory = "android_allow_expired_factory_certificates"
        case androidRevocations = "android_revocation_list"
        case iosApps = "ios_app_ids"
        case tpmRoots = "tpm_roots"
        case tpmCRLs = "tpm_crls"
        case relaxed = "insecure_allow_relaxed_attestation"
    }

    package var android: AndroidPolicy = AndroidPolicy()
    package var apple: ApplePolicy = ApplePolicy()
    package var tpm: TPMPolicy = TPMPolicy()
    /// The server's own origin, which is the scope of TPM evidence.
    package var scope: String = "http://127.0.0.1:4433"
    /// A URL or a path.
    private(set) var revocationList: (source: String, isURL: Bool)?

    /// With no file, the defaults; and then `isDevelopment` also relaxes attestation.
    package init(file: String?, isDevelopment: Bool) throws {
        try self.init(file.flatMap(YAMLNode.init(file:)), from: file, isDevelopment: isDevelopment)
    }

    init(_ root: YAMLNode?, from file: String?, isDevelopment: Bool) throws {
        var isRelaxed = file == nil && isDevelopment
        scope = try Site(root?.node(at: "serve", "public")).baseURL.flatMap(Origin.init)?.description ?? scope
        let method = try root?.node(at: "selfservice", "methods", "deviceauthn")
        if let file, method == nil {
            throw SetupError(
                "\(file) has no block selfservice.methods.deviceauthn",
                nextStep: "Check its spelling and its indentation.")
        }
        for entry in try method?.entries() ?? [] where !["enabled", "config"].contains(entry.key) {
            throw entry.at.fault("\(entry.key) is not a setting of deviceauthn", "Indent it below config.")
        }
        let known = Key.allCases.map(\.rawValue) + Self.otherKeys
        for entry in try method?.node(at: "config")?.allowing(known).entries() ?? [] {
            guard let key = Key(rawValue: entry.key), let value = entry.value else { continue }
            if key == .relaxed {
                isRelaxed = try value.boolean()
                guard isDevelopment || !isRelaxed else {
                    throw value.fault("\(entry.key) works only with --dev", "Remove it, or add --dev.")
                }
            }
            try read(key, value)
        }
        android.isRelaxed = isRelaxed
        apple.isRelaxed = isRelaxed
        tpm.isRelaxed = isRelaxed
    }

    /// Loads Google's list, if one is configured. If that fails, no Android evidence is accepted.
    package mutating func loadAndroidRevocations() {
        guard let (source, isURL) = revocationList else { return }
        do {
            let list = try isURL ? Self.download(source) : Files.read(source, limit: Limits.listBytes)
            android.revocations = try AndroidRevocations(
                list: SecretBytes(copying: list).text(of: "the list").disclosed)
        } catch let refusal as Refusal {
            android.revocations = .unavailable(reason: "refused (\(refusal.code.rawValue)): \(refusal)")
        } catch {
            android.revocations = .unavailable(reason: "\(error)")
        }
    }

    var isRelaxed: Bool { tpm.isRelaxed }

    /// The same, with nothing waived.
    var strict: Trust {
        var trust = self
        trust.android.isRelaxed = false
        trust.apple.isRelaxed = false
        trust.tpm.isRelaxed = false
        return trust
    }

    /// Judges strictly first, so that only what needs the waiver is marked as relaxed.
    func judging<Verdict>(_ judge: (Trust) throws -> Verdict) throws -> Verdict {
        do {
            return try judge(strict)
        } catch is Refusal where isRelaxed {
            return try judge(self)
        }
    }

    private static func download(_ url: String) throws -> [UInt8] {
        var request = WebRequest("GET", url)
        request.responseLimit = Limits.listBytes
        let response = try request.send()
        guard response.status == 200 else {
            throw SetupError("its server answered with the status \(response.status)", nextStep: "Check the URL.")
        }
        return response.body.disclosed
    }

    private mutating func read(_ key: Key, _ value: YAMLNode) throws {
        switch key {
        case .androidApps:
            android.apps = try value.items(atMost: Limits.apps).map { item in
                guard let app = AndroidApp(try item.text()) else {
                    throw item.fault("this is no Android app id", "Write \(AndroidApp.forms).")
                }
                return app
            }
        case .expiredFactory: android.allowsExpiredFactoryCertificates = try value.boolean()
        case .androidRevocations:
            let isURL = try value.text().split(separator: "/").first?.last == ":"
            revocationList = try value.text().isEmpty ? nil : (isURL ? value.text() : value.path(), isURL)
        case .iosApps:
            apple.appIDs = try value.items(atMost: Limits.apps).map { item in
                let id = try item.text()
                guard id.contains("."),
                    id.allSatisfy({ $0.isASCII && ($0.isLetter || $0.isNumber || "._-".contains($0)) })
                else { throw item.fault("'\(id)' is no iOS app id", "Write one like ABCDE12345.org.example.App.") }
                return id
            }
        case .tpmRoots:
            try forEachFile(in: value) { file in
                for der in try PEM.blocks("CERTIFICATE", in: file) { tpm.roots += try Certificate.chain([der]) }
            }
        case .tpmCRLs: try forEachFile(in: value) { try tpm.revoked.add(file: $0) }
        case .relaxed: break
        }
    }
}

private func forEachFile(in files: YAMLNode, _ body: ([UInt8]) throws -> Void) throws {
    var total = 0
    for item in try files.items() {
        let path = try item.path()
        do {
            let file = try Files.read(path, limit: Limits.listBytes)
            total += file.count
            if total <= Limits.listsBytes { try body(file) }
        } catch {
            throw item.fault(
                error is SystemError ? "\(error)" : "\(path): \(error)", "Name a readable PEM or DER file.")
        }
        guard total <= Limits.listsBytes else {
            throw item.fault("these files together are past the limit of \(Limits.listsBytes >> 20) MiB", "List fewer.")
        }
    }
}
