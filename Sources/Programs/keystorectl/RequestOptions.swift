import CommandKit
import KeystoreText
import KeystoreX509

extension CertificateRequest {
    init(subject: String, namesIn invocation: Invocation) throws(UsageError) {
        let name: DistinguishedName
        do {
            name = try DistinguishedName(parsing: subject)
        } catch {
            throw UsageError(error.description, nextStep: error.nextStep ?? "Check the subject.")
        }
        var names: [[UInt8]] = []
        for kind in AlternativeName.allCases {
            for item in invocation[kind.option]?.commaSeparatedItems ?? [] {
                guard let encoded = kind.encode(item) else {
                    throw UsageError(
                        "'\(item)' is not a valid value for \(kind.option.spelling)", nextStep: kind.advice)
                }
                if !names.contains(encoded) { names.append(encoded) }
            }
        }
        guard let request = CertificateRequest(subject: name, names: names) else {
            throw UsageError("the request names nobody", nextStep: "Give a subject, or add --dns, --ip or --email.")
        }
        self = request
    }
}

extension AlternativeName {
    var option: Option {
        switch self {
        case .dns: Option("dns", value: "NAMES", summary: "Host names, separated by commas")
        case .ip: Option("ip", value: "ADDRESSES", summary: "IPv4 or IPv6 addresses, separated by commas")
        case .email: Option("email", value: "ADDRESSES", summary: "Email addresses, separated by commas")
        }
    }

    fileprivate var advice: String {
        switch self {
        case .dns: "Give a name such as www.example.org, an international one in its xn-- form. Addresses go in --ip."
        case .ip: "Give an address such as 192.0.2.1 or 2001:db8::1."
        case .email: "Give an address in ASCII, such as ada@example.org."
        }
    }
}
