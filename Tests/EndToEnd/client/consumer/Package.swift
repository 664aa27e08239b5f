// swift-tools-version: 6.2

import PackageDescription

// SwiftPM has one name space for an app and its packages, and these are names that an app may well choose.
let own: [String] = ["Attestation", "CSQLite", "CommandKit", "Cryptography", "Database", "JSON", "POSIX"]

// An app that depends on keystored. The test that builds it serves the repository from beside its own folder.
let package = Package(
    name: "consumer",
    dependencies: [.package(url: "file://\(Context.packageDirectory)/../keystored", from: "1.0.0")],
    targets: [
        .executableTarget(
            name: "consumer",
            dependencies: [.product(name: "KeystoreClient", package: "keystored")] + own.map { .target(name: $0) })
    ] + own.map { .target(name: $0) }
)
