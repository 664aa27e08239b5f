// swift-tools-version: 6.2

import PackageDescription

/// The settings of every Swift target: an import is visible only where it is written.
let strict: [SwiftSetting] = [
    .enableUpcomingFeature("ExistentialAny"),
    .enableUpcomingFeature("MemberImportVisibility"),
]

func module(_ name: String, in folder: String, _ imports: [Target.Dependency] = []) -> Target {
    .target(name: name, dependencies: imports, path: "Sources/\(folder)/\(name)", swiftSettings: strict)
}

func program(_ name: String, _ imports: [Target.Dependency]) -> Target {
    .executableTarget(name: name, dependencies: imports, path: "Sources/Programs/\(name)", swiftSettings: strict)
}

/// A C library from the distribution. Its module map names what to link, so that a package which uses only the
/// client needs none of them installed.
func systemLibrary(_ name: String) -> Target {
    .systemLibrary(name: name, path: "Sources/System/\(name)")
}

func tests(of name: String, in folder: String, _ imports: [Target.Dependency] = []) -> Target {
    .testTarget(
        name: "\(name)Tests", dependencies: [.target(name: name), "TestSupport"] + imports,
        path: "Tests/\(folder)/\(name)Tests")
}

let package: Package = Package(
    name: "keystored",
    products: [
        .executable(name: "keystored", targets: ["keystored"]),
        .executable(name: "keystorectl", targets: ["keystorectl"]),
        .executable(name: "keystored-prints", targets: ["keystored-prints"]),
        .executable(name: "devicebind-server", targets: ["devicebind-server"]),
        .executable(name: "devicebind", targets: ["devicebind"]),
        .executable(name: "devicevault", targets: ["devicevault"]),
        .library(name: "OfflineVault", targets: ["OfflineVault"]),
        .library(name: "DeviceBinding", targets: ["DeviceBinding"]),
        .library(name: "KeystoreClient", targets: ["KeystoreClient"]),
        .library(name: "KeystoreAPI", targets: ["KeystoreAPI"]),
        .library(name: "SealedStream", targets: ["SealedStream"]),
        .library(name: "SecretMemory", targets: ["SecretMemory"]),
    ],
    targets: [
        program(
            "keystored",
            [
                "KeystoreService", "TPMBackend", "FileBackend", "LinuxHost", "KeystoreCore", "KeystoreAPI",
                "PolicyFiles", "CommandKit", "SecretMemory", "POSIX", "COneLibraryContext", "CWipingAllocator",
            ]),
        program(
            "devicebind-server",
            [
                "RelyingParty", "KeystoreAPI", "Attestation", "TPMStructures", "Cryptography", "JSON", "Database",
                "CommandKit", "SecretMemory", "POSIX", "CSystemd", "CWipingAllocator",
            ]),
        program(
            "devicebind",
            [
                "DeviceBinding", "DeviceAuthn", "KeystoreCommands", "KeystoreClient", "KeystoreAPI", "Attestation",
                "JSON", "CommandKit",
                "SecretMemory", "POSIX", "CWipingAllocator",
            ]),
        program(
            "devicevault",
            [
                "OfflineVault", "DeviceBinding", "KeystoreCommands", "KeystoreClient", "KeystoreAPI", "JSON",
                "CommandKit", "SecretMemory", "POSIX", "CMemoryFile", "CWipingAllocator",
            ]),
        // It sees only what an app in another package would.
        .executableTarget(
            name: "pin-login", dependencies: ["DeviceBinding"], path: "docs/examples/pin-login", packageAccess: false),
        .executableTarget(
            name: "record-cache", dependencies: ["OfflineVault", "DeviceBinding"], path: "docs/examples/record-cache",
            packageAccess: false),
        .executableTarget(
            name: "bench-driver",
            dependencies: ["OfflineVault", "KeystoreClient", "JSON", "POSIX", "COpenSSL", "CPKCS11"],
            path: "Benchmarks/Driver"),
        program("keystored-prints", ["KeystoreAPI", "Cryptography", "CommandKit", "POSIX"]),
        program(
            "keystorectl",
            [
                "KeystoreCommands", "SealedStream", "KeystoreClient", "KeystoreAPI", "PolicyFiles", "Attestation",
                "SSHAgent", "KeyFiles", "Cryptography", "JSON", "CommandKit", "SecretMemory", "POSIX",
                "CWipingAllocator",
            ]),

        module(
            "KeystoreService", in: "Daemon",
            ["KeystoreCore", "PolicyFiles", "KeystoreAPI", "Varlink", "JSON", "SecretMemory", "POSIX"]),
        module(
            "TPMBackend", in: "Daemon",
            [
                "KeystoreCore", "KeystoreAPI", "Attestation", "TPMStructures", "Cryptography", "JSON", "SecretMemory",
                "POSIX", "CTSS2",
            ]),
        module(
            "FileBackend", in: "Daemon",
            ["KeystoreCore", "KeystoreAPI", "Cryptography", "JSON", "SecretMemory", "POSIX"]),
        module(
            "LinuxHost", in: "Daemon",
            ["KeystoreCore", "PolicyFiles", "KeystoreAPI", "SecretMemory", "POSIX", "CShim", "CSystemd"]),
        module(
            "KeystoreCore", in: "Daemon",
            [
                "PolicyFiles", "KeystoreAPI", "Lease", "Attestation", "TPMStructures", "Cryptography", "JSON",
                "Database",
                "SecretMemory", "POSIX",
            ]),

        module(
            "SSHAgent", in: "Adapters",
            ["KeystoreClient", "KeystoreAPI", "Cryptography", "JSON", "SecretMemory", "POSIX"]),
        // scripts/link-module makes pam_keystored.so and libkeystored-pkcs11.so of these two.
        module(
            "PAM", in: "Adapters", ["KeystoreClient", "KeystoreAPI", "SecretMemory", "POSIX", "CPAM", "CNoEnvironment"]),
        module(
            "PKCS11", in: "Adapters",
            ["KeystoreClient", "KeystoreAPI", "Cryptography", "SecretMemory", "POSIX", "CPKCS11", "CNoEnvironment"]),

        module(
            "RelyingParty", in: "Apps",
            [
                "DeviceAuthn", "KeystoreAPI", "Lease", "Attestation", "TPMStructures", "KeyFiles", "WebClient",
                "Cryptography", "JSON", "Database", "CommandKit", "SecretMemory", "POSIX", "CMicroHTTPD",
                "CPostgreSQL", "CYAML",
            ]),
        module(
            "DeviceBinding", in: "Apps",
            [
                "DeviceAuthn", "KeystoreClient", "KeystoreAPI", "KeyFiles", "WebClient", "Cryptography", "JSON",
                "CommandKit", "SecretMemory", "POSIX",
            ]),
        module(
            "OfflineVault", in: "Apps",
            [
                "DeviceBinding", "DeviceAuthn", "SealedStream", "KeystoreClient", "KeystoreAPI", "Lease",
                "Cryptography", "JSON", "Database",
                "CommandKit", "SecretMemory", "POSIX", "CPSL",
            ]),
        module("DeviceAuthn", in: "Apps", ["Cryptography", "JSON", "SecretMemory", "POSIX"]),

        module(
            "KeystoreCommands", in: "Client",
            ["KeystoreClient", "KeystoreAPI", "JSON", "CommandKit", "SecretMemory", "POSIX"]),
        module("SealedStream", in: "Client", ["Cryptography", "SecretMemory", "POSIX"]),
        module("KeystoreClient", in: "Client", ["KeystoreAPI", "Varlink", "JSON", "SecretMemory", "POSIX"]),
        module("PolicyFiles", in: "Client", ["KeystoreAPI", "CommandKit", "POSIX", "CInih"]),
        module("KeystoreAPI", in: "Client", ["JSON", "SecretMemory", "POSIX"]),

        module(
            "Attestation", in: "Formats", ["TPMStructures", "Cryptography", "JSON", "SecretMemory", "POSIX", "CCBOR"]),
        module("KeyFiles", in: "Formats", ["Cryptography", "JSON", "SecretMemory", "POSIX"]),
        module("Lease", in: "Formats", ["Cryptography", "JSON", "SecretMemory", "POSIX"]),
        module("TPMStructures", in: "Formats", ["Cryptography", "SecretMemory", "POSIX"]),
        module("Varlink", in: "Formats", ["JSON", "SecretMemory", "POSIX"]),

        module("Cryptography", in: "Support", ["SecretMemory", "POSIX", "COpenSSL", "CArgon2", "CUTF8Proc"]),
        module("JSON", in: "Support", ["SecretMemory", "POSIX"]),
        module("Database", in: "Support", ["CSQLite", "CSQLitePages"]),
        module("WebClient", in: "Support", ["SecretMemory", "POSIX", "CCurl"]),
        module("CommandKit", in: "Support", ["JSON", "SecretMemory", "POSIX", "CShim"]),
        module("SecretMemory", in: "Support", ["POSIX"]),
        module("POSIX", in: "Support", ["CShim"]),

        .target(name: "CMemoryFile", path: "Sources/System/CMemoryFile"),
        .target(name: "CNoEnvironment", path: "Sources/System/CNoEnvironment"),
        .target(name: "COneLibraryContext", path: "Sources/System/COneLibraryContext"),
        .target(name: "CPAM", path: "Sources/System/CPAM"),
        .target(name: "CShim", path: "Sources/System/CShim"),
        .target(name: "CSQLitePages", path: "Sources/System/CSQLitePages"),
        .target(name: "CWipingAllocator", path: "Sources/System/CWipingAllocator"),
        systemLibrary("CArgon2"),
        systemLibrary("CCBOR"),
        systemLibrary("CCurl"),
        systemLibrary("CInih"),
        systemLibrary("CMicroHTTPD"),
        systemLibrary("COpenSSL"),
        systemLibrary("CPKCS11"),
        systemLibrary("CPostgreSQL"),
        systemLibrary("CPSL"),
        systemLibrary("CSQLite"),
        systemLibrary("CSystemd"),
        systemLibrary("CTSS2"),
        systemLibrary("CUTF8Proc"),
        systemLibrary("CYAML"),

        .target(name: "TestSupport", dependencies: ["SecretMemory", "POSIX"], path: "Tests/TestSupport"),
        tests(of: "KeystoreCore", in: "Daemon", ["FileBackend", "TPMBackend"]),
        tests(of: "TPMBackend", in: "Daemon"),
        tests(of: "SSHAgent", in: "Adapters", ["Cryptography"]),
        tests(of: "PKCS11", in: "Adapters", ["CPKCS11", "Cryptography", "KeystoreAPI", "POSIX"]),
        tests(of: "DeviceBinding", in: "Apps", ["DeviceAuthn", "Cryptography", "JSON"]),
        tests(of: "OfflineVault", in: "Apps"),
        tests(of: "RelyingParty", in: "Apps"),
        tests(of: "SealedStream", in: "Client"),
        tests(of: "KeystoreClient", in: "Client"),
        tests(of: "KeystoreAPI", in: "Client"),
        tests(of: "LinuxHost", in: "Daemon"),
        tests(of: "PolicyFiles", in: "Client"),
        tests(of: "Attestation", in: "Formats", ["Cryptography", "TPMStructures"]),
        tests(of: "TPMStructures", in: "Formats"),
        tests(of: "Varlink", in: "Formats"),
        tests(of: "Cryptography", in: "Support", ["JSON"]),
        tests(of: "JSON", in: "Support"),
        tests(of: "Database", in: "Support"),
        tests(of: "CommandKit", in: "Support"),
        tests(of: "SecretMemory", in: "Support"),
    ],
    swiftLanguageModes: [.v6]
)

// The fuzz targets reach inside the modules. scripts/fuzz builds them for libFuzzer; otherwise they are tests.
let fuzzed: [Target.Dependency] = [
    "KeystoreService", "KeystoreCore", "LinuxHost", "SSHAgent", "PKCS11", "RelyingParty", "OfflineVault",
    "DeviceBinding", "KeystoreCommands", "KeyFiles", "FileBackend",
]
package.targets.append(
    Context.environment["KEYSTORED_FUZZER"] == nil
        ? .testTarget(
            name: "FuzzReplayTests", dependencies: fuzzed + ["TestSupport"], path: "Tests/Fuzz/Fuzzer",
            exclude: ["EntryPoints.swift"])
        : .executableTarget(
            name: "fuzzer", dependencies: fuzzed, path: "Tests/Fuzz/Fuzzer", exclude: ["ReplayTests.swift"]))
