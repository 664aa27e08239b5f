// swift-tools-version: 6.2

import PackageDescription

// An app that depends on keystored. The test that builds it serves the repository from beside its own folder.
let package = Package(
    name: "consumer",
    dependencies: [.package(url: "file://\(Context.packageDirectory)/../keystored", from: "1.0.0")],
    targets: [
        .executableTarget(
            name: "consumer", dependencies: [.product(name: "KeystoreClient", package: "keystored")], path: "Sources")
    ]
)
